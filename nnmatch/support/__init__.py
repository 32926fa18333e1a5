"""What every layer needs: errors, notes, threads, the compiler and atomic writes."""
