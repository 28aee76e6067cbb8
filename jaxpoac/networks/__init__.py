"""What any deep learner would use: encoders, trained memories, trunks and distributions."""
