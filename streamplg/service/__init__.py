"""A node's sockets, clock and HTTP, and the client. Importing the client loads no compiler."""
