// mongodb (tuned): A MongoDB collection per aggregate type, and one document for each aggregate. Nulls are explicit, and instants are microseconds in a long.

db.createCollection("mongodb_tuned__order");

db.createCollection("mongodb_tuned__delivery");

db.createCollection("mongodb_tuned__user");

db.createCollection("mongodb_tuned__resource");

db.mongodb_tuned__order.createIndex({ "parcels.barcode": 1 }, { name: "mongodb_tuned__order_parcels_barcode_968777" });

db.mongodb_tuned__order.createIndex({ vehicle_id: 1, delivery_date: 1 }, { name: "mongodb_tuned__order_vehicle_id_delivery_date_caca45" });

db.mongodb_tuned__order.createIndex({ customer_id: 1, placed_at: -1, _id: 1 }, { name: "mongodb_tuned__order_customer_id_placed_at_id_6a780a" });

db.mongodb_tuned__delivery.createIndex({ order_id: 1 }, { name: "mongodb_tuned__delivery_order_id_44f8b7" });

db.mongodb_tuned__user.createIndex({ "email%lower": 1 }, { name: "mongodb_tuned__user_email_lower_ffb00a" });

db.mongodb_tuned__resource.createIndex({ tags: 1 }, { name: "mongodb_tuned__resource_tags_881ab3" });
