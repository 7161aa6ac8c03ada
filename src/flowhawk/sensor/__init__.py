"""Running for months: the packet ring, privileges, signals, configuration and evidence."""
