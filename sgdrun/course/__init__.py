"""For the course: judging a student's solution of the assignments."""
