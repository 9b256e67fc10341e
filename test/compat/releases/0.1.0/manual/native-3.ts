import { configureCredentials } from "turnwise";

// Reads /etc/myapp/credentials.json: { "anthropic": { "apiKey": "..." } }
configureCredentials({ configDir: "/etc/myapp" });
