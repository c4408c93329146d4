"""One reader for each grammar of markup. `../formats.py` gives them their tags.

A reader starts just after its marker. It calls `accept` for each stretch that is surely markup;
whatever it read after that stays text, or is a broken call if the cursor says that one was meant.
"""
