"""What the scripts are given and give back. As in `records.py`, Lua's positions are taken from here."""
