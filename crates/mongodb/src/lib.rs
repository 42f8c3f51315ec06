//! The `mongodb` layout: a collection per aggregate type, on a real mongod.
