"""Flow tables and logs to flows: CSV, Parquet, Zeek and Suricata."""
