"""What several plugins share. It is public, so that third parties need not copy it."""
