"""Every sentence that a finding can become. No other module composes one, and no logic reads one."""
