from statechart._cli import main

main()
