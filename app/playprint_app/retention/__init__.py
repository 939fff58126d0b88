"""Keep withdrawals, purges and payments in force across restores and automatic copies."""
