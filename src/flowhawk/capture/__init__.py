"""Bytes to packets: capture files, link layers, IP and tunnels."""
