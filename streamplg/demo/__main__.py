import sys

from streamplg.demo.parts import main

main(sys.argv[1])
