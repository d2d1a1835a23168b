from streamplg.cli import main

main()
