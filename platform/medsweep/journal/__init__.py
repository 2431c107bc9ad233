"""The only truth about a sweep: a log of facts, and the state that follows from them."""
