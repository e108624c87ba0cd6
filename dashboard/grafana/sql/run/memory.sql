{{usage memory_bytes memory_limit_bytes}}
