from sits_bench.cli.main import main

main()
