"""What each target runs, summarises and draws. `registry.py` lists them."""
