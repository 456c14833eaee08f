"""Infrastructure: threads, progress bars, the cache, the cluster and safe file output."""
