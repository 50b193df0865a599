import { Button } from "@mantine/core";
import { Compass } from "lucide-react";
import { Link, useRouteError } from "react-router";
import { Page } from "../parts/page.tsx";
import { Empty, Failure } from "../parts/states.tsx";

/** A page that threw, or whose code could not be fetched, as after an upgrade. */
export function Broken() {
  return (
    <Page title="This page could not be shown">
      <Failure error={useRouteError()} retry={() => location.reload()} />
    </Page>
  );
}

export function NotFound() {
  return (
    <Page title="No such page">
      <Empty icon={Compass} title="Nothing is at this address">
        <Button component={Link} to="/" variant="default">
          Go to the start
        </Button>
      </Empty>
    </Page>
  );
}
