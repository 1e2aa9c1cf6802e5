import { UserError } from "@evalfarm/util";

/** A request that the API rejects, with its HTTP status. */
export class ApiRefusal extends UserError {
  override readonly name = "ApiRefusal";
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** No coordinator answered at a farm's address, though one may later. */
export class FarmUnreachableError extends UserError {
  override readonly name = "FarmUnreachableError";
}
