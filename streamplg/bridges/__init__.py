"""Bridges between a node and feeds that do not speak ZeroMQ: JSON lines, and MQTT."""
