"""What is counted as events arrive, and the candidate lists that follow from the counts."""
