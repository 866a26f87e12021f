from tensorstep.cli import main

main()
