from medsweep.cli.app import main

main()
