"""The vocabulary that every stage shares: flow records, features, families, errors and tallies."""
