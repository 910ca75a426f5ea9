name: demo
description: A laptop-sized check that a small model feels interactive. It qualifies no hardware.

stages:
  - name: single
    run: {concurrency: 1, duration: 25s, warmup: 2, input_tokens: 48, output_tokens: 8}
  - name: shared
    run: {concurrency: 2, duration: 25s, warmup: 2, input_tokens: 48, output_tokens: 8}

criteria:
  - {figure: single.ttft_ms.p50, max: 1000}
  - {figure: single.tpot_ms.p50, max: 100}
  - {figure: single.requests.failed, max: 0}
  - {figure: shared.e2e_ms.p50, max: 3000}
  - {figure: shared.output_tokens_per_s, min: 5}
  - {figure: shared.requests.failed, max: 0}
