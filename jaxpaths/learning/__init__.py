"""Learning from observed routes: scoring them, and fitting edge costs to them."""
