openapi: 3.1.0
info: {title: Lockstep, version: "0"}
paths: {}
