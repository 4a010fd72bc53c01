file_beats_own: file
