from phasewatch.cli import main

main()
