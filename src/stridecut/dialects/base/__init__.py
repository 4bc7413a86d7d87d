"""What an op is, and the rules that frameworks share."""
