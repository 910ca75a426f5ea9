from sits_bench.load.dialects.base import Dialect

DIALECT = Dialect(name="openai", port=8000, known_to_force=False)
