site:
  children:
    web:
      hosts:
        a: {x: 2}
