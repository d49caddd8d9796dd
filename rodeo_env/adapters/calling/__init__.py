"""Call a user's policy, whatever form it has."""
