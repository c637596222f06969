/** A failure as it crosses the wire, in a frame or in an HTTP body. */
export interface WireError {
  code: string;
  message: string;
  hint?: string;
  choices?: string[];
}

export class ApiError extends Error {
  readonly code: string;
  readonly hint?: string;
  readonly choices: string[];

  constructor({ code, message, hint, choices }: WireError) {
    super(String(message));
    this.code = code;
    this.hint = hint && String(hint);
    this.choices = choices ?? [];
  }

  /** The same request may succeed later by itself. */
  get temporary(): boolean {
    return ["offline", "unavailable", "rate_limited"].includes(this.code);
  }
}

export function unreachable(): ApiError {
  return new ApiError({ code: "unavailable", message: "the relay cannot be reached" });
}

export function hasCode(error: unknown, code: string): error is ApiError {
  return error instanceof ApiError && error.code === code;
}
