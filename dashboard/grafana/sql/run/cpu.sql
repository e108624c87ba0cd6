{{usage cpu_cores cpu_limit_cores}}
