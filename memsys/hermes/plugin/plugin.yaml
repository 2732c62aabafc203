name: memsys
description: Local long-term memory that stays current, keeps users apart and refuses secrets.
