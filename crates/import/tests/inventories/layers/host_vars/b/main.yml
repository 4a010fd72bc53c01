order: host
