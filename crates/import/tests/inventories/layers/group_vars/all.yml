all_file_beats_group: file
map: {a: 1}
own: all
