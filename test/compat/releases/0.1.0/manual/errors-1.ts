import { type AgentSessionOptions, createAgentSession, resumeAgentSession, SessionNotFoundError } from "turnwise";

const openOrCreate = (sessionId: string, options: AgentSessionOptions) =>
  resumeAgentSession(sessionId, options).catch((error: unknown) => {
    if (error instanceof SessionNotFoundError) return createAgentSession({ ...options, sessionId });
    throw error;
  });
