"""Prior covariances between steps. Each takes s (T, 1) and t (1, T), counted from 0, and gives (T, T)."""
