"""The running plant: it takes changes in turn, commits their events, and sends notices."""
