"""What makes two things the same. Every fingerprint is worked out here."""
