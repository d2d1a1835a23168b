"""Streams sharded over Ray actors, behind gateways that speak a node's protocol.

shard       an actor that runs a node on inner sockets
shards      all of them, as Ray knows them: starting, finding, reloading and stopping
local       a Ray of our own, for one machine
gateway     a node's sockets, joined to the shards by a link each
audience    its subscribers
relay       parcels, on their way to the shards that they feed
inquiries   requests, and putting the shards' answers together; reloads, on all of them or none
"""
