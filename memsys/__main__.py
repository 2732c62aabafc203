from memsys.cli import main

raise SystemExit(main())
