"""The exactly-once protocol: who owns a shard, what it reads, and what each transaction holds."""
