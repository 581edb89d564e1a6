"""What every route shares: reading bodies, problem documents and the OpenAPI document."""
