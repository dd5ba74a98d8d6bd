"""IR to IR: simplifying, hoisting, collapsing, differentiating and vectorising."""
