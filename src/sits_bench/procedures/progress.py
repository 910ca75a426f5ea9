"""What a procedure tells whoever is watching."""

from dataclasses import dataclass

from sits_bench.text import Text


@dataclass
class Progress:
    stage: str
    elapsed_s: float = 0
    warming_up: bool = True
    done_share: float = 0
    ok: int = 0
    failed: int = 0


class Watcher:
    """Sees nothing; the command line puts its own in the place of this one."""

    def step(self, words: Text) -> None:
        pass

    def progress(self, progress: Progress) -> None:
        pass
