"""What the tests share: projects on disk, real processes and loopback servers."""
