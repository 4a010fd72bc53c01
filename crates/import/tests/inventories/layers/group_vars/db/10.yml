map: {b: 2}
order: 1
